"""`benco models`."""

import inspect

from hrgr_benco.cli.parsing import Parser


def main(argv: list[str]) -> None:
    parser = Parser(prog="benco models", description="List the models, or one model's flags.")
    parser.add_argument("name", nargs="?", help="the model whose flags to list")
    parser.add_argument("--import_module", action="append", default=[], help="a module or .py file with your models")
    args = parser.parse(argv)

    from hrgr_benco.benco import catalog

    catalog.import_user_modules(args.import_module)
    if not args.name:
        for name, spec in catalog.all_specs().items():
            print(f"{name:<20}{spec.summary}")
        return
    spec = catalog.find_spec(args.name)
    print(f"{spec.name}: {spec.summary}\n\nIts flags, with their defaults:")
    for name, parameter in catalog.model_flags(spec).items():
        print(f"  --{name} {parameter.default}")
    if explanation := (inspect.getdoc(spec.build) or "").partition("Args:")[2]:
        print(explanation)
