"""The entry point of the `realism` command."""

import gc


def main(argv: list[str] | None = None) -> int:
    # Imports make a great many lasting objects, and each full collection visits them all.
    gc.set_threshold(2000, 10, 1000)
    from pytest_realism.frontends import cli

    status = cli.main(argv)
    gc.freeze()  # The interpreter would collect them all again as it exits.
    return status


if __name__ == "__main__":
    raise SystemExit(main())
