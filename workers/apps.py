from django.apps import AppConfig


class WorkersConfig(AppConfig):
    name = "workers"

    def ready(self) -> None:
        # These import models, which cannot be done before now.
        from approvals.policy import shares, upkeep
        from ledger.erasure import hooks
        from ledger.verify import hooks as verify_hooks
        from workers.register import checking, keeping
        from workers.schedules import inputs
        from workers.search import word_index

        hooks.keep_cap_amounts = shares.save_before_erasure
        hooks.prune_cap_amounts = upkeep.prune
        hooks.forget_words = word_index.forget
        hooks.forget_amounts = keeping.forget
        hooks.schedule_inputs = inputs.all_inputs
        hooks.erase_schedule_input = inputs.erase_input
        verify_hooks.check_totals = upkeep.faults
        verify_hooks.rebuild_totals = upkeep.rebuild
        verify_hooks.check_register_entries = checking.faults_in_entries
        verify_hooks.check_register_figures = checking.faults_in_figures
