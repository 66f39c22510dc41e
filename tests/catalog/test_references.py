import lakewright
from tests.support.tools import Scripted, write

TABLES = {
    "raw_people.csv": "id\n1\n2\n3\n",
    "item.csv": "id\n1\n2\n3\n4\n",
    "line_item_history.csv": "id\n7\n7\n8\n",
    "prices.csv": "sku_code,price\na,1\nb,2\n",
    "sales.csv": "line_item_id,buyer_id,sku_code\n7,1,a\n9,2,a\n",
}


def test_joins_are_hinted_by_the_fullest_name_and_else_by_values():
    write("lakewright.toml", "embeddings = false")
    understood = {
        "sources": [{"location": n} for n in range(1, 6)],
        "targets": [{"name": "out", "destination": 6, "instruction": "Count the sales."}],
    }
    model = Scripted(understood, "select count(*) from sales", small=False)
    sources = [write(name, text) for name, text in TABLES.items()]
    lakewright.build("Count the sales, into out.duckdb", sources=sources, model=model)
    assert [line for line in model.prompts[1].splitlines() if "values are in" in line] == [
        "- sales.line_item_id: 1 of its 2 values are in line_item_history.id",
        "- sales.sku_code: 1 of its 1 values are in prices.sku_code",
        "- sales.buyer_id: 2 of its 2 values are in raw_people.id (perhaps by chance)",
    ]
