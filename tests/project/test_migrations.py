import importlib
import pkgutil

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from xpulse.model.problems import Problems
from xpulse.store import records
from xpulse.store.records.embedded import EmbeddedRecords
from xpulse.store.records.schema import metadata


def test_the_migrations_form_one_line_and_build_the_declared_tables(tmp_path):
    for module in pkgutil.iter_modules(records.__path__):
        importlib.import_module(f"{records.__name__}.{module.name}")
    database = EmbeddedRecords(tmp_path, Problems())
    with database.reading() as connection:
        context = MigrationContext.configure(connection)
        assert compare_metadata(context, metadata) == []
        assert len(context.get_current_heads()) == 1
    database.close()
