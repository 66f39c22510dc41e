import html
import re
import unicodedata


def clean_text(text: str, lower: bool = False) -> str:
    """Clean up messy text: strip HTML tags and control characters, decode entities, and collapse
    whitespace."""
    text = html.unescape(re.sub(r"</?[A-Za-z][^<>]*>", " ", text))
    text = "".join(c for c in text if c.isspace() or unicodedata.category(c) != "Cc")
    text = " ".join(unicodedata.normalize("NFC", text).split())
    return text.lower() if lower else text
