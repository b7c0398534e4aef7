"""The handlers, with what each takes and returns. `console.api.routing` says how to write one."""
