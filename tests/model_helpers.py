"""A small HistFactory workspace with every kind of modifier."""


def modifier(name, type, data=None):
    return {"name": name, "type": type, "data": data}


def workspace():
    def samples(tag):
        signal = [modifier("mu", "normfactor"), modifier("lumi", "lumi"), modifier("stat", "staterror", [0.5, 0, 0.2])]
        top = [
            modifier("jes", "normsys", {"hi": 1.3, "lo": 0.9}),
            modifier("jes", "histosys", {"hi_data": [22, 11, 1], "lo_data": [19, 8, 0]}),
            modifier("idle", "normsys", {"hi": 1, "lo": 1}),
            modifier("stat", "staterror", [2, 0, 0.1]),
        ]
        return [
            {"name": "signal", "data": [3, 6, 1], "modifiers": signal},
            {"name": "top", "data": [20, 10, 0], "modifiers": top},
            {"name": "fakes", "data": [5, 0, 2], "modifiers": [modifier(f"fakes_{tag}", "shapesys", [1, 1, 0])]},
            {"name": "qcd", "data": [1, 2, 3], "modifiers": [modifier("free", "shapefactor")]},
        ]

    lumi = {"name": "lumi", "auxdata": [1.02], "sigmas": [0.03], "inits": [1], "bounds": [[0.5, 1.5]]}
    settings = [
        lumi,
        {"name": "jes", "auxdata": [0.5], "bounds": [[-3, 4]]},
        {"name": "fakes_SR", "factors": [20, 1, 1], "auxdata": [18, 1, 1]},
        {"name": "free", "inits": [1, 2, 3], "fixed": True},
    ]
    return {
        "channels": [{"name": name, "samples": samples(name)} for name in ("SR", "CR")],
        "observations": [{"name": "SR", "data": [30, 20, 5]}, {"name": "CR", "data": [28, 17.5, 7]}],
        "measurements": [
            {"name": "main", "config": {"poi": "mu", "parameters": settings}},
            {"name": "other", "config": {"poi": "jes", "parameters": [lumi]}},
        ],
        "version": "1.0.0",
    }
