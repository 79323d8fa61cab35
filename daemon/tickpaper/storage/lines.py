class _ZstdStream:
    """zstandard's own reader holds back the last block of a file whose writer was killed."""

    def __init__(self, raw: io.BufferedReader) -> None:
        self._raw = raw
        self._decompress = zstandard.ZstdDecompressor().decompressobj(read_across_frames=True).decompress

    def read1(self, size: int) -> bytes:
        text = b""
        # In sips, because four bytes can stand for 128 KiB.
        while len(text) < size // 4 and (compressed := self._raw.read(1024)):
            text += self._decompress(compressed)
        return text
