"""The parts that all pages of the reference are made of."""


def page(title, introduction, *parts):
    notice = "`make reference` writes this page from the code."
    return "\n\n".join(part.strip() for part in (f"# {title}", notice, introduction, *parts) if part) + "\n"


def table(headers, rows):
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in (headers, *rows)]
    lines = [f"| {line} |" for line in lines]
    return "\n".join([lines[0], "|---" * len(headers) + "|", *lines[1:]])


def code(text):
    return f"`{text}`"


def codes(texts):
    return ", ".join(map(code, texts))


def in_a_sentence(texts, last_word="and"):
    *first, last = texts
    return f"{codes(first)} {last_word} {code(last)}" if first else code(last)
