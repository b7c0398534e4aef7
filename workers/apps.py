from django.apps import AppConfig


class WorkersConfig(AppConfig):
    name = "workers"

    def ready(self) -> None:
        # These import models, which cannot be done before now.
        from approvals.policy import caps
        from ledger.erasure import hooks
        from workers.schedules import inputs
        from workers.search import word_index

        hooks.keep_cap_amounts = caps.save_before_erasure
        hooks.forget_words = word_index.forget
        hooks.schedule_inputs = inputs.all_inputs
        hooks.erase_schedule_input = inputs.erase_input
