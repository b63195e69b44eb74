import io
import zipfile

import pytest

import rareboost as rb

# Styles 1 and 2 show 0.12 as 12%. Style 3 only writes the sign after it.
STYLES = (
    '<numFmts><numFmt numFmtId="164" formatCode="0.0%"/>'
    '<numFmt numFmtId="165" formatCode="0&quot;%&quot;"/></numFmts><cellXfs>'
    '<xf numFmtId="0"/><xf numFmtId="9"/><xf numFmtId="164"/><xf numFmtId="165"/></cellXfs>'
)


@pytest.fixture(scope="session")
def write(tmp_path_factory):
    """Save text or bytes, and give the path. One folder serves, so Hypothesis may use it too."""
    folder = tmp_path_factory.mktemp("files")

    def saved(content, name="table.csv"):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder / name

    return saved


@pytest.fixture(scope="session")
def read(write):
    """Read text or bytes as a file, into a list for each column."""

    def columns(content, name="table.csv", **options):
        return rb.read_table(write(content, name), **options).to_dict(as_series=False)

    return columns


@pytest.fixture(scope="session")
def workbook():
    return _workbook


def _workbook(**sheets):
    """A minimal xlsx file. Each sheet maps references such as B2 to a value or (value, style)."""
    main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

    def cell(at, value):
        if isinstance(value, str):
            return f'<c r="{at}" t="inlineStr"><is><t>{value}</t></is></c>'
        value, style = value if isinstance(value, tuple) else (value, 0)
        return f'<c r="{at}" s="{style}"><v>{value}</v></c>'

    def links(*targets):
        listed = (f'<Relationship Id="{i}" Type="{kind}/{t}" Target="{p}"/>' for i, t, p in targets)
        return f"<Relationships>{''.join(listed)}</Relationships>"

    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        listed = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
        book = f'<workbook {main} xmlns:r="{kind}"><sheets>{listed}</sheets></workbook>'
        archive.writestr("xl/workbook.xml", book)
        archive.writestr("xl/styles.xml", f"<styleSheet {main}>{STYLES}</styleSheet>")
        archive.writestr("_rels/.rels", links(("book", "officeDocument", "xl/workbook.xml")))
        parts = ((name, "worksheet", f"worksheets/{name}.xml") for name in sheets)
        archive.writestr("xl/_rels/workbook.xml.rels", links(*parts))
        for name, cells in sheets.items():
            rows = "".join(f"<row>{cell(at, value)}</row>" for at, value in cells.items())
            sheet = f"<worksheet {main}><sheetData>{rows}</sheetData></worksheet>"
            archive.writestr(f"xl/worksheets/{name}.xml", sheet)
    return buffer.getvalue()
