"""One open tool loop, and a rejection of its state."""

from tests.support.conversations import answer, call, result

CALLING = answer(1, call(1))
LOOP = ("Hi.", CALLING.bare, result(call(1)))
WRONG_ISSUER = {"error": {"code": "invalid_encrypted_content", "message": "could not be verified"}}
