"""Contracts as Bybit lists them: fees by type, statuses, pre-market and announced delistings."""

import json
import ssl
import subprocess
from decimal import Decimal

import pytest

from tickpaper.bybit.instruments import Catalogue
from tickpaper.bybit.rest import BybitRest, RestError
from tickpaper.simulator import GeneratedMarket, serve_in_thread

KINDS = {"TSLAUSDT": "stock", "XAUUSDT": "commodity", "MEMEUSDT": "innovation", "SOONUSDT": "pre-market"}


@pytest.fixture
def exchange():
    with serve_in_thread(GeneratedMarket(["BTCUSDT", *KINDS], kinds=KINDS), speed=0.01) as running:
        yield running


def fees_bps(instrument):
    return instrument.maker_fee_rate * 10_000, instrument.taker_fee_rate * 10_000


def test_each_type_of_contract_is_found_and_has_its_own_fees(exchange):
    found = BybitRest(exchange.rest_url).catalogue().instruments
    assert {symbol: fees_bps(each) for symbol, each in found.items()} == {
        "BTCUSDT": (2, 5.5),
        "TSLAUSDT": (0, 2.75),
        "XAUUSDT": (0, 2.75),
        "MEMEUSDT": (4, 11),
        "SOONUSDT": (4, 10),
    }
    assert all(each.trading and not each.paused for each in found.values())
    assert [symbol for symbol, each in found.items() if each.can_split] == ["TSLAUSDT"]


def test_only_a_closed_contract_is_delisted(exchange):
    exchange.faults.pause("TSLAUSDT")
    exchange.faults.delist("XAUUSDT")
    found = BybitRest(exchange.rest_url).catalogue(["TSLAUSDT", "XAUUSDT", "NOPEUSDT"]).instruments
    assert (found["TSLAUSDT"].trading, found["TSLAUSDT"].paused) == (True, True)
    assert not found["XAUUSDT"].trading and "NOPEUSDT" not in found


def test_bybits_own_rows(shared_data):
    cases = shared_data.parent / "cases" / "bybit-contracts"
    reply = (cases / "prelaunch-instrument.txt").read_text()
    rows = [
        *json.loads((cases / "tradfi-fee-rows.json").read_text()),
        json.loads((cases / "OMUSDT-deliveryTime-row.json").read_text()),
        *json.loads(reply[reply.index("{") :])["result"]["list"],
    ]
    found = Catalogue(rows, "the cases").instruments
    assert fees_bps(found["TSLAUSDT"]) == fees_bps(found["XAUUSDT"]) == (0, Decimal("2.75"))
    assert found["OMUSDT"].delisting_ms == 1771578000000 and found["OMUSDT"].trading
    assert fees_bps(found["PRE02ZROUSDT"]) == (4, 10) and not found["PRE02ZROUSDT"].paused
    rows[-1]["preListingInfo"]["curAuctionPhase"] = "CallAuction"
    assert Catalogue(rows, "the cases").instruments["PRE02ZROUSDT"].paused


def test_rest_trusts_the_certificates_in_requests_ca_bundle(tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with serve_in_thread(GeneratedMarket(["BTCUSDT"]), speed=0.01, tls=tls) as exchange:
        with pytest.raises(RestError, match="REQUESTS_CA_BUNDLE"):
            BybitRest(exchange.rest_url).catalogue()
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
        assert list(BybitRest(exchange.rest_url).catalogue().instruments) == ["BTCUSDT"]
