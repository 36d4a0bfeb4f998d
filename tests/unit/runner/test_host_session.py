from hypothesis import given
from hypothesis import strategies as st

from pcli.runner.host_session import Parts

MARK = b"\x1eab"


@given(st.lists(st.lists(st.sampled_from([b"\x1e", b"a", b"b", MARK]), min_size=1).map(b"".join)))
def test_a_stream_is_divided_at_its_marks_however_it_arrives(chunks):
    stream = Parts(MARK)
    for chunk in [*chunks, b""]:
        stream.feed(chunk)
    assert stream.parts == b"".join(chunks).split(MARK)
