"""Prints what the Standard Webhooks reference verifier makes of a request."""

import json
import sys

from standardwebhooks.webhooks import Webhook, WebhookVerificationError

secret, headers, body = sys.argv[1:]
try:
    Webhook(secret).verify(body, json.loads(headers))
    print("valid")
except WebhookVerificationError:
    print("invalid")
