"""The requests and replies of the remote protocol. The SDK and the server both use these models.

A client and a server may be of different releases, so these rules hold for every change:

- A field that is added has a default, so a side that lacks it is still understood. The SDK sends
  only the fields that it has set, so it should set a new one only when it is used.
- A client ignores a field of a reply that it does not know. It stops at an unknown `do`.
- A server ignores an unknown field of a request only if the client names it in `IGNORABLE_HEADER`.
  It refuses any other. If it ignored a misspelt `approval` or `key`, a tool would run without its
  approval, or run twice.

A field of type `Any` holds a value of the user's, written as the request's `encoding` says.
Docstrings of models and fields are published in the OpenAPI document. This package imports
pydantic, which is slow, so `import counterfoil` must not import it.
"""

from counterfoil.protocol.messages.fields import *  # noqa: F403
from counterfoil.protocol.messages.replies import *  # noqa: F403
from counterfoil.protocol.messages.requests import *  # noqa: F403
