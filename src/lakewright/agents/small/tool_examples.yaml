# Requests that SQL cannot meet, and the tool that each needs. They steer the writing of new tools.
# A test runs each on `given`, and expects `gives`.
- request: Add a column hostname with the host name of each link.
  given: https://docs.example.org/a?b=1
  gives: docs.example.org
  code: |
    def hostname(link: str) -> str:
        """The host name of a link."""
        from urllib.parse import urlparse

        return urlparse(link).hostname
- request: Write each amount of seconds as hours, minutes and seconds, in a column clock.
  given: 3725
  gives: "1:02:05"
  code: |
    def clock(seconds: int) -> str:
        """Seconds as H:MM:SS."""
        minutes, rest = divmod(seconds, 60)
        return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"
- request: Check whether the ISBN has a valid check digit, as isbn_ok.
  given: 978-0-306-40615-7
  gives: true
  code: |
    def isbn_ok(isbn: str) -> bool:
        """Whether an ISBN-13 has a valid check digit."""
        digits = [int(c) for c in isbn if c.isdigit()]
        return len(digits) == 13 and sum(d * (1, 3)[i % 2] for i, d in enumerate(digits)) % 10 == 0
- request: Convert the colour's hex code to its brightness from 0 to 1.
  given: "#ff0000"
  gives: 0.299
  code: |
    def brightness(colour: str) -> float:
        """The brightness of a hex colour code, from 0 to 1."""
        red, green, blue = bytes.fromhex(colour.lstrip("#"))
        return round((0.299 * red + 0.587 * green + 0.114 * blue) / 255, 3)
- request: Encode the note with a substitution cipher that mirrors the alphabet.
  given: Abc z!
  gives: Zyx a!
  code: |
    def mirrored(note: str) -> str:
        """A note with each letter swapped for its mirror in the alphabet."""
        import string

        lower, upper = string.ascii_lowercase, string.ascii_uppercase
        return note.translate(str.maketrans(lower + upper, lower[::-1] + upper[::-1]))
- request: List the prime factors of each quantity.
  given: 84
  gives: [2, 2, 3, 7]
  code: |
    def factors(quantity: int) -> list[int]:
        """The prime factors of a number."""
        found, divisor = [], 2
        while quantity > 1:
            if quantity % divisor == 0:
                found.append(divisor)
                quantity //= divisor
            else:
                divisor += 1
        return found
- request: Add the pixel count of each image, as pixels.
  given: !!binary UDUgMyAyIDI1NQphYmNkZWY=
  gives: 6
  code: |
    def pixels(content: bytes) -> int:
        """How many pixels an image has."""
        import io
        from PIL import Image

        image = Image.open(io.BytesIO(content))
        return image.width * image.height
