"""Starting, finding, following and steering tasks."""

from console.http.api.viewsets import ApiRouter
from console.tasks.api import history, tasks

router = ApiRouter()
router.register("tasks", tasks.TaskViewSet)
router.register("tasks", history.TaskHistoryViewSet)
router.register("signals", tasks.SignalViewSet)
router.register("stages", tasks.StageViewSet)
