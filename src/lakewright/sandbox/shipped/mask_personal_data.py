import re

PATTERNS = {
    "EMAIL": r"[\w.+'-]+@[\w-]+(?:\.[\w-]+)+",
    "IBAN": r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){3,7}(?: ?[A-Z0-9]{1,3})?\b",
    "CARD": r"\b(?:\d{4}[ -]?){3}\d{3,4}\b",
    "SSN": r"\b\d{3}-\d\d-\d{4}\b",
    "IP": r"\b\d{1,3}(?:\.\d{1,3}){3}\b",
    "PHONE": r"(?<![\w-])(?!\d{4}-\d\d-\d\d)[+(]?\d(?:[ ().-]{0,2}\d){8,14}(?![\w-])",
}


def mask_personal_data(text: str) -> str:
    """Mask or redact personal data (PII) in text: email addresses, phone numbers, card, bank and
    social security numbers, IP addresses. Names and street addresses are not found."""
    for label, pattern in PATTERNS.items():
        text = re.sub(pattern, f"[{label}]", text)
    return text
