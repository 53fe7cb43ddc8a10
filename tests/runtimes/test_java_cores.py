"""A JVM's frames take many scattered pages, and a small core must keep them all."""

from signal import SIGABRT

import pytest

from harness import output_of, run
from harness.report import Report


@pytest.mark.full
def test_a_small_core_has_the_frames_of_the_live_report(inquest, tmp_path):
    source = tmp_path / "Store.java"
    source.write_text("""class Store {
        public static void main(String[] arguments) throws Exception {
            var field = sun.misc.Unsafe.class.getDeclaredField("theUnsafe");
            field.setAccessible(true);
            ((sun.misc.Unsafe)field.get(null)).putLong(8, 1);
        }
    }""")
    argv = inquest.wrap("java", "-Xmx32m", source, format="json", core_to=tmp_path)
    live = run(argv, cwd=tmp_path).died_of(SIGABRT)
    (core,) = tmp_path.glob("*.core")
    report = Report.only_one_in(output_of([inquest.command, "core", "--format=json", core]))
    assert report.fingerprint == live.fingerprint
    assert [thread.functions for thread in report.threads] == \
        [thread.functions for thread in live.threads]
