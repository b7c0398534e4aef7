from django.urls import path

from console.pages.fleet import agents, schedules

urlpatterns = [
    path("agents/", agents.index, name="agents"),
    path("agents/<name>/", agents.detail, name="agent"),
    path("agents/<name>/schedule/", schedules.new, name="new_schedule"),
    path("schedules/", schedules.index, name="schedules"),
    path("schedules/<uuid:id>/", schedules.detail, name="schedule"),
]
