"""What every part of Crossfix agrees on: the site, reports, messages, bundles and the maths."""

import os

# onnxruntime reports its use to Microsoft unless this is set before it loads. A site's processes call nobody.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
