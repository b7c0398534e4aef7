"""The auditor's routes: the sealed log with its proofs, search, alarms, checks and exports."""

from console.audit.api import jobs, log
from console.http.api.viewsets import ApiRouter

router = ApiRouter()
router.register("checkpoint", log.CheckpointViewSet)
router.register("log", log.LogViewSet)
router.register("alarms", log.AlarmViewSet)
router.register("checks", jobs.CheckViewSet)
router.register("exports", jobs.ExportViewSet)
