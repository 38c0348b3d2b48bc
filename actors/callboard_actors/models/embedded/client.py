"""The client of the embedded model, which sends Chat Completions requests to its current server."""

from pathlib import Path
from zlib import crc32

from ...core import ActorLost, Node, System
from ...protocol.chat import AssistantMessage, ModelError, ModelRequest
from ..config import Endpoint
from ..openai.request import ChatCompletionsClient
from ..retry import RequestFailure
from .server import GetServerAddress, LlamaServer, ServerAddress

LOCAL_ENDPOINT = Endpoint(vision=False, proxy=False, first_token_timeout=3600, stall_timeout=600)
"""The server handles one request at a time, so the first-token timeout includes queueing."""


class LocalClient:
    """A client that starts the server on first use. The first attempt waits for any download."""

    def __init__(self, system: System, name: str, source: str) -> None:
        self._system, self._name, self._source = system, name, source
        self._node = Node(name=f"model-{Path(source).name}-{crc32(source.encode()):08x}")
        self._address: ServerAddress | None = None
        self._client: ChatCompletionsClient | None = None

    async def attempt(self, request: ModelRequest) -> AssistantMessage:
        address = await self._find_server()
        client = self._client
        if client is None or address != self._address:
            endpoint = LOCAL_ENDPOINT.model_copy(update={"base_url": address.url})
            stale, client = (
                client,
                ChatCompletionsClient(self._name, "local", endpoint, address.key),
            )
            self._address, self._client = address, client
            if stale:
                await stale.aclose()
        return await client.attempt(request)

    async def aclose(self) -> None:
        if self._client:
            await self._client.aclose()

    async def _find_server(self) -> ServerAddress:
        try:
            server = await self._system.service(
                f"local:{self._source}", LlamaServer, self._source, node=self._node
            )
            return await server.ask(GetServerAddress())
        except ActorLost as error:
            if error.possibly_handled:
                raise RequestFailure(str(error), transient=True) from None
            raise ModelError(f"The embedded model is not running: {error}") from None
