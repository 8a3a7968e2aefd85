"""The command group. A command's module is imported only when it runs, for a quick start."""

import pkgutil

import click

# The summaries stand here so that `--help` imports no command.
COMMANDS = {
    "serve": "Run the service.",
    "demo": "Show a tool loop failing, and the service fixing it.",
    "standin": "Stand in for the providers, to try a hook without a key.",
    "explain": "List a thread's turns, their issuers and scopes, and its cures.",
    "diff": "Show what Prepare would change in a saved request, and why.",
    "redact": "Remove opaque state from provider JSON or from logs.",
    "doctor": "Check the database, migrations, keys, TLS and the running service.",
    "tenant": "Manage tenants.",
    "token": "Manage a tenant's tokens.",
    "keys": "Manage the root keyring.",
    "migrate": "Bring the database's schema up to date.",
    "audit": "List administrative actions and deletes.",
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = pkgutil.resolve_name(f"replaystate.cli.{cmd_name}:{cmd_name}")
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.NoSuchCommand:  # Click suggests only commands that are already imported.
            raise click.NoSuchCommand(args[0], possibilities=COMMANDS, ctx=ctx) from None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="replaystate")
def main() -> None:
    """Keep LLM providers' private reasoning state, and restore it where it is valid."""
