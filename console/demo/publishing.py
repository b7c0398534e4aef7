"""A content pipeline. Editors send an article back until it is right, and it is published once."""

from datetime import timedelta

import counterfoil as cf
from console.demo import client, scripted


@cf.agent
def article(slug: str, title: str, text: str, author: str | None = None) -> dict[str, str]:
    cf.case(key=slug, title=title, stage="submitted", labels="blog", subjects=author)
    while True:
        cf.case(stage="under review", due=timedelta(days=2))
        try:
            published = publish_article(slug, title, text)
        except cf.ChangesRequested as sent_back:
            cf.case(stage="sent back")
            draft = cf.last_call().arguments  # With any edit that an approver made to it.
            slug, title = draft["slug"], draft["title"]
            text = revise(draft["text"], sent_back.comment)
            cf.note(f"Revised to answer this comment: {sent_back.comment}")
        except cf.Rejected as rejection:
            cf.case(stage="declined")
            return {"declined": rejection.reason}
        else:
            cf.case(stage="published")
            return {"published": published}


@cf.model
def revise(text: str, comment: str) -> str:
    return scripted.revision(text, comment)  # Call your own model here.


# A call that is sent back never ran, so its key is free for the next draft.
@cf.tool(key="{slug}", approval=cf.Approval(), settle=3)
def publish_article(slug: str, title: str, text: str) -> str:
    reference = cf.current_call().key
    return client.post("/articles", slug=slug, title=title, text=text, reference=reference)["id"]


@publish_article.readback
def find_article() -> cf.Found | cf.Absent:
    found = client.get("/articles", reference=cf.current_call().key)
    return cf.Found(found[0]["id"]) if found else cf.Absent()


@publish_article.describe
def describe_article(title: str) -> str:
    return f"Publish “{title}”"
