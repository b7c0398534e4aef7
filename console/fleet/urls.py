from django.urls import path

from console.fleet import views
from console.schedules import views as schedules

urlpatterns = [
    path("agents/", views.index, name="agents"),
    path("agents/<name>/", views.detail, name="agent"),
    path("agents/<name>/schedule/", schedules.new, name="new_schedule"),
    path("schedules/", schedules.index, name="schedules"),
    path("schedules/<uuid:id>/", schedules.detail, name="schedule"),
]
