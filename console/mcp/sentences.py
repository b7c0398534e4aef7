"""Timeline sentences for the MCP gateway's calls, and for changes to an upstream's tools."""

from console.timeline.sentences import By, Say, Sentences, by
from ledger.format import facts as f

SENTENCES: Sentences = {
    f.GatewayCalled: By(
        "effect",
        {
            True: Say("{who} called {tool} over MCP."),
            False: Say("{who} called {tool} over MCP. It only reads."),
        },
    ),
    f.GatewayAnswered: by(
        "answer",
        pending=Say("The caller was told that the call is pending.", "quiet"),
        in_doubt=Say("The caller was told that the call is in doubt.", "quiet"),
        lost=Say("The caller hung up before it had an answer.", "quiet"),
        outcome=Say("The caller was given the outcome.", "quiet"),
        repeat=Say("{who} made the same call again. It got this outcome, and nothing was sent."),
    ),
    f.UpstreamListed: Say("The MCP server {agent} listed new or changed tools.", "plain", "pen"),
    f.ToolClassified: By(
        "read_only",
        {
            True: Say("{who} said that {name} of {agent} only reads.", "plain", "pen"),
            False: Say("{who} said that {name} of {agent} has an effect.", "plain", "pen"),
        },
    ),
}
