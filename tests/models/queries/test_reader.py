import pytest
import sqlalchemy as sa

from flowctl.models.queries import pools
from flowctl.spec.errors import DatabaseFault
from tests.support.reading import unlimited


def test_a_kept_connection_fails_as_any_other_does_and_is_then_replaced(any_db):
    reader = unlimited(any_db)
    reader.keep_connection()
    assert pools.names(reader) == {"default_pool"}
    assert any_db.engine.pool.checkedout() == 1
    with pytest.raises(DatabaseFault, match="absent"):
        reader.rows(sa.text("SELECT 1 FROM absent"))
    assert pools.names(reader) == {"default_pool"}
    reader.release()
    assert pools.names(reader) == {"default_pool"}
    assert any_db.engine.pool.checkedout() == 0
