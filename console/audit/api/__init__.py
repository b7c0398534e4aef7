"""The auditor's routes: the register, the sealed log, search, alarms, checks and exports."""

from console.audit.api import jobs, log, register
from console.http.api.viewsets import ApiRouter

router = ApiRouter()
router.register("checkpoint", log.CheckpointViewSet)
router.register("log", log.LogViewSet)
router.register("alarms", log.AlarmViewSet)
router.register("checks", jobs.CheckViewSet)
router.register("exports", jobs.ExportViewSet)
router.register("register", register.RegisterViewSet)
