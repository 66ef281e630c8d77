"""`costmeter erase`."""

import sys
from typing import Annotated

import typer

from costmeter.cli.connect import ACTOR, run
from costmeter.cli.output import Format, FormatOption, command, show
from costmeter.errors import InvalidInput
from costmeter.operations.erase import erase as erase_person
from costmeter.usage.text import clean_dimension

app = command()


@app.command()
def erase(
    user: Annotated[str, typer.Option(help="Their user_id.")],
    tenant: Annotated[
        str | None, typer.Option(help="Only in this tenant, where tenants' ids overlap.")
    ] = None,
    tag: Annotated[
        list[str] | None, typer.Option(help="A tag that is personal, such as email. Repeat for more.")
    ] = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """Remove a person's identifiers from the ledger, for good. Every total stays the same."""
    user_id, tenant_id = clean_dimension(user), clean_dimension(tenant)
    if not user_id or (tenant is not None and not tenant_id):
        raise InvalidInput("--user and --tenant must not be empty")
    done = run(lambda ledger: erase_person(ledger, user_id, tenant_id, tag or (), ACTOR))
    if format is Format.TABLE:
        print(f"Erased them from cost rows: {done.rows:,}. Dead letters expired: {done.dead_letters:,}.")
    else:
        show([done.model_dump(include={"rows", "dead_letters"})], format, document=done)
    if unclear := done.dead_letters_to_review:
        print(
            "These dead letters may hold the id, but also someone else's spend. See each with "
            f"`dead-letters show`, and `dead-letters expire` theirs: {' '.join(map(str, unclear))}",
            file=sys.stderr,
        )
    for name in done.budgets_naming_them:
        print(f"The budget {name} names them: edit or remove it.", file=sys.stderr)
