from soda_state.commands import DismissAttention, ShowStatus
from tests.support import project_of
from tests.upkeep.support import sql


def dismiss(soda, repo):
    soda.call(ShowStatus())
    notice = "INSERT INTO notices VALUES ('flaky', 'a-tree', NULL, 'It failed once.', '')"
    sql(project_of(repo).database, notice)
    return DismissAttention("flaky")


SCENARIOS = {"project.dismiss": dismiss}
