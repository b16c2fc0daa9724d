"""Import and export."""

from llamatab.history import Imported

from ...core.session import Session
from ...ui import widgets
from ...ui.actions import call
from ...ui.html import Child, Html, h, join
from . import transfer
from .transfer import Job, Transfers

_PROBLEMS_SHOWN = 100
_FORMATS = {
    "llamatab": (
        "Backup",
        "Every branch, attachment, setting and processor. API keys stay on this device.",
    ),
    "markdown": ("Markdown", "The branch on show, for reading and sharing."),
    "openai": ("OpenAI JSONL", "The branch on show, one chat a line, for training and scripts."),
}


def view(session: Session) -> Html:
    return join(_export_section(session), _import_section(session), _erase_section())


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _export_section(session: Session) -> Html:
    chat = session.conversation
    stored = any(summary.id == chat.id for summary in session.summaries)
    rows = [_format_row(session, format, chat.id if stored else None) for format in _FORMATS]
    return widgets.section(
        "Export",
        h.ul(rows, class_="list"),
        session.state(Transfers).exporting
        and h.p("Preparing the file…", class_="muted", role="status"),
        hint=f"This browser holds {_counted(len(session.summaries), 'chat')}, and nothing else has "
        "a copy. Clearing the browser's site data erases them, so keep a backup.",
    )


def _format_row(session: Session, format: str, chat_id: str | None) -> Html:
    title, description = _FORMATS[format]

    def button(label: str, which: str | None) -> Html:
        return widgets.button(
            label,
            call(transfer.export, format, which),
            symbol="download",
            aria_label=f"{label} as {title}",
            disabled=session.state(Transfers).exporting
            or not (session.summaries or format == "llamatab"),
        )

    return h.li(
        h.div(h.strong(title), h.p(description, class_="hint"), class_="grow"),
        h.div(chat_id and button("This chat", chat_id), button("All chats", None), class_="row"),
        class_="spread data-format",
    )


def _import_section(session: Session) -> Html:
    return widgets.section(
        "Import",
        h.div(
            h.p("Drop JSON, JSON Lines or ZIP files here"),
            widgets.file_button("Choose files", transfer.import_files),
            class_="dropzone",
            on_drop=transfer.import_files,
        ),
        map(_job_view, session.state(Transfers).jobs),
        hint="Takes llamatab backups, exports from ChatGPT and llama.cpp's web UI, and OpenAI or "
        "ShareGPT files. Nothing is uploaded or overwritten, and no chat is added twice.",
    )


def _job_view(job: Job) -> Child:
    if job.outcome is None:
        label = f"Importing {job.name}"
        return h.div(
            h.div(
                h.span(label, class_="truncate"),
                widgets.button("Cancel", transfer.cancel_import, kind="quiet"),
                class_="spread",
            ),
            widgets.progress(label, job.fraction),
        )
    if isinstance(job.outcome, str):
        return widgets.notice([h.strong(job.name), ": ", job.outcome], tone="error")
    problems = job.outcome.problems
    return widgets.notice(
        [
            h.strong(job.name),
            ": ",
            _summary(job.outcome),
            bool(problems) and _problems(job.outcome),
        ],
        tone="warn" if problems else "ok",
    )


def _summary(result: Imported) -> str:
    sentences = [
        f"{_counted(result.added, 'chat')} added.",
        result.extended and f"{result.extended:,} got new messages.",
        result.unchanged and f"{result.unchanged:,} already here.",
        result.records and f"{_counted(result.records, 'setting')} added.",
        result.has_code and "Its Python will not run until you allow it under Processors or Tools.",
    ]
    return " ".join(sentence for sentence in sentences if isinstance(sentence, str))


def _problems(result: Imported) -> Html:
    more = len(result.problems) - _PROBLEMS_SHOWN
    return h.details(
        h.summary(f"{_counted(len(result.problems), 'part')} left out"),
        h.ul(h.li(str(problem)) for problem in result.problems[:_PROBLEMS_SHOWN]),
        more > 0 and h.p(f"And {more:,} more."),
    )


def _erase_section() -> Html:
    button = widgets.button(
        "Erase everything",
        transfer.erase,
        kind="danger",
        symbol="trash",
        data_confirm="Erase all chats, settings, processors and keys? This cannot be undone.",
    )
    return widgets.section(
        "Erase",
        h.div(button, class_="row"),
        hint="Removes every chat, draft, setting, processor and key from this browser. "
        "Downloaded models stay.",
    )
