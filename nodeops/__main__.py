"""The `nodeops` command. Importing this loads only the standard library."""


def main() -> None:
    from nodeops.cli.root import root

    root.main(prog_name="nodeops")


if __name__ == "__main__":
    main()
