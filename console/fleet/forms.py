"""An admin's answers to a conflict over the name of a tool."""

from console.http.pages.forms import PageForm, RadioCards, TextField, card, select


class OwnerForm(PageForm):
    tool = select("Tool", "Choose one", required=True)
    agent = select("The agent that was refused it", "Choose one", required=True)
    how = TextField(
        "Is the agent's tool the same as the owner's?",
        required=True,
        widget=RadioCards(
            choices=[
                ("share", card("Yes, share it", "A key that either has used counts for both.")),
                (
                    "hand_over",
                    card(
                        "No, hand the name over",
                        "The agent starts with no keys, and the owner's new calls are refused.",
                    ),
                ),
            ]
        ),
    )


class RenameForm(PageForm):
    old = select("Old name", "Choose one", required=True)
    new = select("New name", "Choose one", required=True)
    how = TextField(
        "Are they the same tool?",
        required=True,
        widget=RadioCards(
            choices=[
                ("renamed", card("Yes, it was renamed", "A used key stays used.")),
                (
                    "separated",
                    card(
                        "No, they are separate", "The new tool runs even with the old one's keys."
                    ),
                ),
            ]
        ),
    )
