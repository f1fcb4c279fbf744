#!/bin/sh
# Ends as Chromium does where user namespaces are forbidden.
echo "[1:1:ERROR:zygote_host_impl_linux.cc:130] No usable sandbox! You can try using --no-sandbox." >&2
echo "A later line" >&2
exit 1
