from django.urls import path

from console.tasks.views import detail, events, forks, index

_TASK = "tasks/<uuid:id>"
_EVENT = f"{_TASK}/events/<int:seq>"
_PART = f"{_TASK}/parts/<slug:commitment>"

urlpatterns = [
    path("tasks/", index.index, name="tasks"),
    path("tasks/new/", index.start, name="task_start"),
    path("tasks/bulk/", index.operate_on_many, name="task_bulk"),
    path(f"{_TASK}/", detail.detail, name="task"),
    path(f"{_TASK}/fork/", forks.choose_point, name="task_fork_points"),
    path(f"{_TASK}/retry/", forks.fork, name="task_retry"),
    path(f"{_EVENT}/details/", events.details, name="event_details"),
    path(f"{_EVENT}/conversation/", events.conversation, name="conversation"),
    path(f"{_EVENT}/state/", events.state, name="task_state"),
    path(f"{_EVENT}/fork/", forks.fork, name="task_fork"),
    path(f"{_PART}/", events.part, name="part"),
    path(f"{_PART}.txt", events.part, {"as_text": True}, name="part_text"),
]
