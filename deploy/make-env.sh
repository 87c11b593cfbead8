#!/bin/sh
# Writes new secrets for compose.yaml to .env, beside this file. It never replaces one.
set -eu
cd "$(dirname "$0")"
if [ -e .env ]; then
    echo "$PWD/.env exists, and its key may be all that can read your runs. It was left as it is." >&2
    exit 1
fi
key=$(openssl rand -base64 32)
umask 077
cat > .env <<END
POSTGRES_PASSWORD=$(openssl rand -hex 24)
S3_SECRET=$(openssl rand -hex 24)
SMYTHE_ENCRYPTION_KEY=$key

# Set one key, or SMYTHE_MODEL=offline to try the fleet with none.
ANTHROPIC_API_KEY=
OPENAI_API_KEY=
GEMINI_API_KEY=
SMYTHE_MODEL=
END
echo "Wrote $PWD/.env. Add a provider's key to it, and keep a copy."
