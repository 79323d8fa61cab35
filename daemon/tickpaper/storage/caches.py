"""State that the feed can supply again. It is kept while its layout stays the same, and never migrated."""

import zlib
from collections.abc import Mapping
from typing import Generic, TypeVar

from msgspec import Struct, inspect

from tickpaper.arrays import pack_state, unpack_state
from tickpaper.bars.bar import BAR
from tickpaper.bars.series import BarSeries
from tickpaper.broker.fills.book import PlacesCache
from tickpaper.broker.fills.taker import TakenLiquidity
from tickpaper.engine.features import SavedFeature
from tickpaper.engine.input_rows import RowsCache
from tickpaper.events import Print
from tickpaper.market.book import BOOK
from tickpaper.market.features import FEATURE_NAMES, FEATURE_VERSION
from tickpaper.market.market import BookCache, FeatureCache
from tickpaper.market.pipeline import PIPELINE
from tickpaper.storage.schema.engine import Cache

Content = TypeVar("Content")


class BarsCache(Struct):
    series: dict[str, BarSeries]


class PluginFeaturesCache(Struct):
    by_definition: dict[str, SavedFeature]


def _field_names(kind: object) -> object:
    """Of every Struct inside this type."""
    match kind:
        case inspect.StructType():
            return [kind.tag, *((field.name, _field_names(field.type)) for field in kind.fields)]
        case inspect.UnionType():
            return [_field_names(member) for member in kind.types]
        case inspect.DictType():
            return _field_names(kind.value_type)
        case inspect.CollectionType():
            return _field_names(kind.item_type)
    return None


class CacheFormat(Generic[Content]):
    """Its version follows its fields and its arrays' `layouts`. Raise `revision` when a meaning changes."""

    def __init__(self, name: str, revision: int, content: type[Content], *layouts: object) -> None:
        self.name = name
        self._content = content
        layout = repr((_field_names(inspect.type_info(content)), layouts))
        self.version = f"{revision}.{zlib.crc32(layout.encode()):08x}"

    def pack(self, content: Content) -> dict[str, Cache]:
        return {self.name: Cache(self.version, pack_state(content))}

    def unpack(self, caches: Mapping[str, Cache]) -> Content | None:
        cache = caches.get(self.name)
        return unpack_state(cache.content, self._content) if cache and cache.version == self.version else None


BOOK_CACHE = CacheFormat("book", 1, BookCache, BOOK.descr, Print._fields)
FEATURE_CACHE = CacheFormat("features", FEATURE_VERSION, FeatureCache, PIPELINE.descr, FEATURE_NAMES)
BARS_CACHE = CacheFormat("bars", 1, BarsCache, BAR.descr)
PLUGIN_FEATURES_CACHE = CacheFormat("plugin_features", 1, PluginFeaturesCache)
ROWS_CACHE = CacheFormat("rows", 1, RowsCache)
PLACES_CACHE = CacheFormat("places", 1, PlacesCache)
TAKEN_CACHE = CacheFormat("taken", 1, TakenLiquidity)
