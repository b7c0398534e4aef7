"""Starting, finding, following and steering tasks."""

from console.http.api.routing import route
from console.tasks.api import events, forks, operating, reading, signals, starting

urlpatterns = [
    route("tasks", get=reading.list_tasks, post=starting.start_task),
    route("tasks/bulk", post=operating.operate_on_tasks),
    route("tasks/<id>", get=reading.get_task, patch=starting.change_case),
    route("tasks/<id>/events", get=events.list_events),
    route("tasks/<id>/model-call", get=events.get_model_call),
    route("tasks/<id>/state", get=forks.get_state),
    route("tasks/<id>/pause", post=operating.pause_task),
    route("tasks/<id>/resume", post=operating.resume_task),
    route("tasks/<id>/cancel", post=operating.cancel_task),
    route("tasks/<id>/kill", post=operating.kill_task),
    route("tasks/<id>/budget", post=operating.raise_budget),
    route("tasks/<id>/judge", post=operating.judge_result),
    route("tasks/<id>/signals", post=signals.signal_task),
    route("tasks/<id>/interrupt", post=signals.interrupt_task),
    route("tasks/<id>/fork", get=forks.preview_fork, post=forks.fork_task),
    route("tasks/<id>/retry", get=forks.preview_retry, post=forks.retry_task),
    route("signals", post=signals.signal_or_start),
    route("stages", get=reading.count_stages),
]
