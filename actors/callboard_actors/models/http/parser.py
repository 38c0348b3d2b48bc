"""Parses HTTP/1.1 responses with httptools. It does no I/O.

httptools checks the syntax and decodes chunks. This module adds the rules that it leaves to its
caller: interim responses, bodies that end with the connection, and a limit on headers.
"""

import httptools

MAX_HEADER_BYTES = 100 * 2**10
"""The most bytes that may arrive without any body: headers, chunk extensions or trailers."""


class ProtocolError(Exception):
    """The peer sent an invalid or incomplete response."""


class ResponseParser:
    """The parser of one connection. Call `expect_response` before each response arrives."""

    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        # Some servers send these forms. They endanger only a program that forwards the message.
        self._parser.set_dangerous_leniencies(
            lenient_chunked_length=True,
            lenient_headers=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )
        self._body: list[bytes] = []
        self.expect_response()

    def expect_response(self) -> None:
        self.status = 0
        """The status of the final response, or 0 until all of its headers have arrived."""
        self.headers: dict[bytes, bytes] = {}
        """The headers, keyed by lower-case name."""
        self.is_complete = False
        self.keep_alive = False
        """Whether the response is complete, and the connection can carry another."""
        self.error: ProtocolError | None = None
        """Why the response cannot be completed. The body before the error is still valid."""
        self._header_bytes = 0

    def feed(self, data: bytes | bytearray) -> bytes:
        """Parse `data`, and return the part of the body in it. Empty data ends the connection."""
        if not data:
            self._on_eof()
            return b""
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade:
            self._fail("the server switched to another protocol")
        except httptools.HttpParserError as error:
            self._fail(f"the response is not valid HTTP: {error}")
        body = b"".join(self._body)
        self._body.clear()
        self._header_bytes = 0 if body else self._header_bytes + len(data)
        if self._header_bytes > MAX_HEADER_BYTES:
            self._fail(f"the response has more than {MAX_HEADER_BYTES // 2**10} KiB of headers")
        return body

    def _on_eof(self) -> None:
        """End the response. Without a stated length, this is its normal end (RFC 9112, 6.3)."""
        if (coding := self.headers.get(b"transfer-encoding")) is not None:
            has_length = coding.lower().endswith(b"chunked")
        else:
            has_length = b"content-length" in self.headers
        if not self.status:
            self._fail("the server closed it without a response")
        elif has_length:
            self._fail("the server closed it before the end of the response")
        else:
            self.is_complete = True

    def _fail(self, reason: str) -> None:
        """Record an error. After a complete response, it only prevents the connection's reuse."""
        self.keep_alive = False
        if not self.is_complete:
            self.error = ProtocolError(reason)

    # httptools calls the following methods.

    def on_message_begin(self) -> None:
        if self.is_complete:
            raise ProtocolError("the server sent a response that was not requested")

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:  # Later fields are trailers.
            self.headers[name.lower()] = value.strip()

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self.status = status
        else:
            self.headers.clear()

    def on_body(self, body: bytes) -> None:
        self._body.append(body)

    def on_message_complete(self) -> None:
        if self.status:
            is_ambiguous = self.headers.keys() >= {b"content-length", b"transfer-encoding"}
            self.is_complete = True
            self.keep_alive = self._parser.should_keep_alive() and not is_ambiguous
