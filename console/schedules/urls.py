from django.urls import path

from console.schedules import views

urlpatterns = [
    path("agents/<name>/schedule/", views.new, name="new_schedule"),
    path("schedules/", views.index, name="schedules"),
    path("schedules/<uuid:id>/", views.detail, name="schedule"),
]
