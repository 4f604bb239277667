"""The files in which common tools keep credentials. They are denied beside `paths.deny`, whatever that says.

A pattern matches at any depth, unless it starts with `/`, and covers all that is inside a folder of that name.
Letter case is ignored. A name that source code uses too, such as `secrets/` or `auth.json`, is listed only in the
place where a tool looks for it.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

# Each key completes the sentence "Such files hold ...".
CREDENTIAL_FILES: dict[str, tuple[str, ...]] = {
    "the passwords and tokens that a program runs with": (
        *(".env*", "*.env", ".flaskenv", ".dev.vars", ".Renviron", ".secrets", ".secrets.toml", "secrets.toml"),
        *("secrets.json", "secrets.yml", "secrets.yaml", "secrets.properties", "local.settings.json", "wp-config.php"),
        *("secrets.*.json", "secrets.*.yml", "secrets.*.yaml", ".vault_pass*", ".vault-pass*", "vault_pass.txt"),
    ),
    "private keys": (
        *("*.pem", "*.key", "*.p8", "*.p12", "*.pfx", "*.pkcs12", "*.ppk", "*.jks", "*.jceks", "*.keystore"),
        *("*.keytab", "*.ovpn", ".ssh/", "id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "ssh_host_*_key"),
        *(".gnupg/", "secring.*", "*.agekey", "sops/age/keys.txt"),
    ),
    "saved passwords": (
        *(".netrc", "_netrc", ".authinfo", ".pgpass", "pgpass.conf", ".pg_service.conf", ".my.cnf", ".mylogin.cnf"),
        *(".htpasswd", ".password-store/", "*.kdbx", "*.keychain", "*.keychain-db", ".local/share/keyrings/"),
        *(".dbt/profiles.yml", ".vscode/sftp.json"),
    ),
    "typed commands, with any password that was in them": (
        *(".bash_history", ".zsh_history", "fish_history", ".python_history", ".psql_history", ".mysql_history"),
    ),
    "a repository's access tokens, and old versions of every file": (".git/", ".hg/", ".svn/", ".jj/"),
    "tokens for code hosts": (
        *(".git-credentials", ".gitcookies", ".config/git/credentials", ".config/gh/hosts.yml", ".config/hub"),
        ".config/glab-cli/",
    ),
    "tokens for package registries, and the passwords that sign builds": (
        *(".npmrc", ".yarnrc", ".yarnrc.yml", ".pypirc", "pip.conf", "pip.ini", "pypoetry/auth.toml", ".condarc"),
        *(".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials", "share/gem/credentials"),
        *(".bundle/config", ".m2/settings.xml", ".m2/settings-security.xml", ".mvn/settings.xml"),
        *(".gradle/gradle.properties", "keystore.properties", "key.properties", "signing.properties"),
        *(".ivy2/.credentials", ".sbt/.credentials", "nuget.config", "/auth.json", ".composer/auth.json"),
        *(".config/composer/auth.json", ".hex/hex.config", "pub-credentials.json"),
    ),
    "the credentials for container registries and clusters": (
        *(".docker/config.json", ".dockercfg", ".dockerconfigjson", "containers/auth.json", ".kube/", "kubeconfig"),
        *("kubeconfig.yml", "kubeconfig.yaml", "*.kubeconfig", "helm/registry/config.json", ".talos/config"),
    ),
    "the keys to cloud accounts and other services": (
        *(".aws/credentials", ".aws/config", ".aws/sso/", ".aws/cli/", "*_accessKeys.csv", ".s3cfg", ".boto"),
        *(".azure/", "*.publishsettings", ".config/gcloud/", "application_default_credentials.json"),
        *("credentials.json", ".credentials.json", "/token.json", "client_secret*.json", "service-account*.json"),
        *("service_account*.json", "serviceAccountKey.json", "*-firebase-adminsdk-*.json", ".oci/", ".config/doctl/"),
        *(".fly/config.yml", ".wrangler/config/", "rclone.conf", ".databrickscfg", ".vault-token", ".sentryclirc"),
        *("huggingface/token", "huggingface/stored_tokens", "kaggle.json"),
    ),
    "the state and variables of infrastructure, passwords included": (
        *("*.tfstate", "*.tfstate.*", "*.tfvars", "*.tfvars.json", "*.tfplan", "*.pkrvars.hcl", ".terraformrc"),
        *("terraform.rc", "credentials.tfrc.json"),
    ),
    "the tokens of MCP servers and coding agents": (
        *(".mcp.json", "mcp.json", "mcp_config.json", "*mcp_settings.json", "claude_desktop_config.json"),
        *(".mcp-auth/", ".claude.json", ".claude/settings.local.json", ".codex/auth.json", ".codex/config.toml"),
        *(".gemini/settings.json", ".gemini/oauth_creds.json", ".aider.conf.yml", "agentui/hook-tokens/"),
    ),
}
# Templates and public keys are made to be shared, though their names fit the patterns above.
HARMLESS_NAMES = (
    *("*.example", "*.sample", "*.template", "*.dist", "*.pub"),
    *("example.env", "sample.env", "example.tfvars", "secrets.example.*", "secrets.sample.*", "secrets.template.*"),
)
# What people, editors and programs add to the name of a copy: `.npmrc.bak.2025-01-31`, `server.key.txt`, `#.env#`.
_COPY_BEGINNING = "#?"
_COPY_ENDING = r"(?:[~#]|[._-](?:bak|backup|bkp|old|orig|save|tmp)(?:[._-]?[0-9][0-9_-]*)?|\.[0-9][0-9_-]*|\.txt)?"


@dataclass(frozen=True)
class CredentialFile:
    pattern: str
    holds: str


def _any_of(patterns: Iterable[str]) -> str:
    return "|".join(re.escape(each.casefold().removesuffix("/")).replace(r"\*", "[^/]*") for each in patterns)


def _finder(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile(f"/{_COPY_BEGINNING}(?:{_any_of(patterns)}){_COPY_ENDING}/")


# A search asks about every file, so all the patterns are first tried as one.
_ANY = _finder(pattern for patterns in CREDENTIAL_FILES.values() for pattern in patterns)
_HARMLESS = re.compile(_any_of(HARMLESS_NAMES))


def credential_file(path: str) -> CredentialFile | None:
    """The entry of the list that covers a path, which is relative to the workspace."""
    # The second slash at the front is what a pattern that starts with `/` matches.
    marked = f"//{path.casefold()}/"
    if not _ANY.search(marked):
        return None
    folder, _, name = marked[:-1].rpartition("/")
    if _HARMLESS.fullmatch(name):
        marked = f"{folder}/"
    entries = (CredentialFile(pattern, holds) for holds, patterns in CREDENTIAL_FILES.items() for pattern in patterns)
    return next((entry for entry in entries if _finder([entry.pattern]).search(marked)), None)
