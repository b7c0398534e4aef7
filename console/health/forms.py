from console.http.pages.forms import NumberField, QueryForm, TextField

LAST_PAGE = 400
_NO_PAGE = f"The page must be a whole number from 1 to {LAST_PAGE}."


class OverviewQuery(QueryForm):
    window = TextField()
    agent = TextField()


class FigureQuery(OverviewQuery):
    measure = TextField()
    bucket = TextField()
    page = NumberField("invalid_parameter", _NO_PAGE, LAST_PAGE, min_value=1, required=False)
