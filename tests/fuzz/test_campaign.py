from tests.fuzz.campaign import Campaign


def test_bad_input_is_refused_cleanly_on_every_method(service):
    campaign = Campaign(service, "quick").run(2000)
    assert campaign.faults == []
    for method in ("Prepare", "Capture", "Recover", "Route", "Correct", "Redact", "CheckToken"):
        assert campaign.counts[method, "OK"] and campaign.counts[method, "INVALID_FIELD"]
    reasons = {reason for _, reason in campaign.counts}
    assert reasons >= {"MALFORMED_JSON", "WRONG_SHAPE", "MALFORMED_STATE", "INVALID_RECEIPT"}
