import zlib

import zstandard

from tickpaper.storage.tape import TapeWriter


def test_a_batch_of_any_size_can_be_read_and_is_summed_once_it_is_appended(tmp_path):
    tape, text = TapeWriter(tmp_path, 0, 10**18), b""
    for count in (1, 50, 51, 499, 5003):
        lines = [b"%d of %d\n" % (number, count) for number in range(count)]
        tape.append(lines)
        text += b"".join(lines)
        assert zstandard.ZstdDecompressor().decompressobj().decompress(tape.segment.path.read_bytes()) == text
        assert (tape.records, tape.checksum) == (text.count(b"\n"), zlib.crc32(text))
    tape.close()
