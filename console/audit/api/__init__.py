"""Routes for the log, its proofs and checks, search and exports."""

from console.audit.api import jobs, log
from console.http.api.viewsets import ApiRouter

router = ApiRouter()
router.register("checkpoint", log.CheckpointViewSet)
router.register("tasks", log.TaskProofViewSet)
router.register("log", log.LogViewSet)
router.register("alarms", log.AlarmViewSet)
router.register("checks", jobs.CheckViewSet)
router.register("exports", jobs.ExportViewSet)
