"""`make docs`: rewrite every generated page of the manual."""

from tools import causes_page, cli_page, packages_page

GENERATORS = (causes_page, cli_page, packages_page)

if __name__ == "__main__":
    for generator in GENERATORS:
        generator.PAGE.write_text(generator.page(), encoding="utf-8")
