"""No two files import each other, be it at the top, in a function, or for type checking alone."""

import grimp


def test_no_two_modules_import_each_other():
    graph = grimp.build_graph("labse_jax", cache_dir=None)
    mutual = [
        (module, other)
        for module in graph.modules
        for other in graph.find_modules_directly_imported_by(module)
        if module < other and module in graph.find_modules_directly_imported_by(other)
    ]
    assert len(graph.modules) > 200 and not mutual
