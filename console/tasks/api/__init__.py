"""Starting, finding, following and steering tasks."""

from console.http.api.viewsets import ApiRouter
from console.tasks.api import events, forks, operating, tasks

router = ApiRouter()
router.register("tasks", operating.TaskControlViewSet)  # First, or "bulk" would be read as an id.
router.register("tasks", tasks.TaskViewSet)
router.register("tasks", events.TaskEventViewSet)
router.register("tasks", forks.TaskForkViewSet)
router.register("signals", tasks.SignalViewSet)
router.register("stages", tasks.StageViewSet)
