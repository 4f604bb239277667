"""A week of ten meetings for twelve people."""

DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"]
PEOPLE = [
    *("Design", "Support", "Finance", "Legal", "Sales", "Security"),
    *("Research", "Hiring", "Platform", "Mobile", "Marketing", "Operations"),
]
_NAMES = [
    *("Quarterly planning kick-off", "Security review of the billing service", "Hiring sync", "Customer escalations"),
    *("Design critique: onboarding", "Budget", "Roadmap for the mobile app", "Incident retrospective"),
    *("Contract renewals with Legal", "Launch readiness check"),
]


def week(days=DAYS):
    meetings = [
        {"name": name, "people": [PEOPLE[(3 * n + k) % 12] for k in range(3)], "minutes": (15, 30, 60, 90)[n % 4]}
        for n, name in enumerate(_NAMES)
    ]
    busy = {
        person: [{"day": day, "start": "09:00", "end": "17:00"} for day in days[: n // 3]]
        + [{"day": day, "start": "09:00", "end": f"{10 + n % 3}:00"} for day in days]
        for n, person in enumerate(PEOPLE)
    }
    # Two groups have the same calendar, so that their meetings fall at the same hours.
    busy |= dict.fromkeys(PEOPLE[3:6], busy[PEOPLE[0]] + busy[PEOPLE[2]])
    return {"kind": "schedule", "days": days, "busy": busy, "meetings": meetings}
