def test_a_toolbox_is_made_without_await_on_a_pages_own_thread(selenium):
    names = selenium.run("""
        from llamatab import Toolbox

        def double(n: int): ...

        Toolbox([double]).names
    """)
    assert names == ["double"]
