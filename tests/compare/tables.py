"""Prints counts as a table in Markdown."""


def print_table(heading, columns, rows):
    width = max(map(len, [heading, *rows]))
    print(f"\n| {heading:{width}} | " + " | ".join(columns) + " |")
    print("|---" + "|--:" * len(columns) + "|")
    for name, counts in rows.items():
        cells = (f"{counts[column]:{len(column)}}" for column in columns)
        print(f"| {name:{width}} | " + " | ".join(cells) + " |")
