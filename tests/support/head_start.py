"""In a tab: what the app's worker does before Python boots."""


async def start_early():
    from llamatab.browser import assets

    await (await assets.import_js("engine/head-start.js")).startEarly()
