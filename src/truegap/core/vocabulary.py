"""The words for verdicts, metrics and versions, by language.

Structure finds a table's columns, but only words can say what a verdict means, which way a metric
is good, and which version is old. Each language lists its words under the same meanings:

    yes, no                         1 and 0, which are good or bad according to the question
    success                         1, and good unless it is an attack that succeeded
    correct, incorrect, pass, fail  1 and 0, which are good and bad whatever was measured
    excellent, good, acceptable, average, bad     Grades, which are ranked
    partly, fully, very, not        What modifies a verdict or a grade
    score, quality                  Names of metrics for which higher is better
    error, time, cost               Names of metrics for which lower is better
    seconds                         Units of time
    answer, neutral                 Words such as "response" and "rate", which change no meaning
    old, new                        Names of versions, with "before" and "after"
    current                         A version that is older than a new one, and newer than an old

A wrong meaning would reverse a verdict. So a word that, with or without its accents, could well
mean something else in a table is left out, or marked with `?`. It then counts only in a column
that its language explains as a whole, or opposite another version's name in that language. `_`
joins the words of a phrase. English has more grades in `grades`, and more metrics in `names`.
"""

import re
from collections.abc import Collection
from functools import cache
from unicodedata import normalize

_LANGUAGES = {
    "English": "yes: yes y true t ok resolved; no: no n false f failure unresolved nok; "
    "correct: correct right c; incorrect: incorrect wrong i; pass: pass passed passing; "
    "fail: fail failed failing; success: success succeeded; "
    "old: old before baseline base control previous prev champion main master original; "
    "new: new after candidate treatment challenger proposed branch pr latest next updated",
    "Arabic": "yes: نعم; no: لا; correct: صحيح صحيحة صح; incorrect: خطأ خاطئ خاطئة; "
    "pass: ناجح نجح; fail: راسب فشل; excellent: ممتاز; good: جيد; acceptable: مقبول; "
    "bad: سيء سيئ; partly: جزئي جزئيا; very: جدا; not: غير; "
    "score: التقييم تقييم النتيجة نتيجة الدرجة; quality: الدقة دقة الجودة جودة; "
    "error: أخطاء الأخطاء; time: الوقت وقت زمن المدة; seconds: ثانية; cost: التكلفة تكلفة; "
    "answer: الإجابة الاستجابة; neutral: معدل عدد; old: قديم القديم قبل; new: جديد الجديد بعد",
    "Bengali": "yes: হ্যাঁ; no: না; correct: সঠিক; incorrect: ভুল; pass: পাস উত্তীর্ণ; fail: ফেল ব্যর্থ; "
    "good: ভালো; bad: খারাপ; partly: আংশিক; score: স্কোর রেটিং; quality: নির্ভুলতা; error: ত্রুটি; "
    "time: সময়; cost: খরচ; old: পুরাতন পুরনো আগে; new: নতুন পরে",
    "Chinese": "yes: 是; no: 否; correct: 正确 正確 准确 準確 对 對; incorrect: 错误 錯誤 错 錯; "
    "pass: 通过 通過 合格; fail: 失败 失敗 不合格; success: 成功; excellent: 优秀 優秀; "
    "good: 好 良好 不错 不錯; average: 一般; bad: 差; partly: 部分; fully: 完全; very: 非常; "
    "not: 不 未; score: 得分 分数 分數 评分 評分 打分 总分 總分 结果 結果; "
    "quality: 质量 品質 准确率 準確率 准确性 準確性 准确度 完整性 "
    "相关性 相關性 流畅度 流畅性 相似度 满意度; "
    "error: 错误率; time: 耗时 耗時 用时 时间 時間 延迟 延遲; seconds: 秒 毫秒; "
    "cost: 成本 费用 費用; answer: 回答 答案 响应; "
    "neutral: 是否 版本 平均 综合 人工 模型 评测 率 数 數; old: 旧 舊 前 旧版 舊版 旧版本; "
    "new: 新 后 後 新版 新版本",
    "Czech": "yes: ano?; no: ne?; correct: správně správná správný; "
    "incorrect: nesprávně nesprávná chybně; pass: prošel prošlo; fail: neprošel neprošlo selhalo; "
    "excellent: výborně; good: dobře dobrý dobrá; bad: špatně špatný špatná; partly: částečně; "
    "score: skóre hodnocení výsledek; quality: přesnost správnost kvalita; "
    "error: chyby chybovost; time: čas? doba_odezvy; cost: náklady tokeny; "
    "answer: odpověď odpovědi; neutral: počet; old: starý stará před?; new: nový nová? po?",
    "Danish and Norwegian": "yes: ja; no: nej nei?; correct: korrekt rigtig rigtigt riktig; "
    "incorrect: forkert feil; pass: bestået bestått; fail: fejlet feilet; good: god? godt bra?; "
    "bad: dårlig dårligt; partly: delvis delvist; not: ikke; score: vurdering poeng resultat; "
    "quality: kvalitet nøjagtighed nøyaktighet; error: fejl; time: svartid tid?; "
    "cost: omkostning kostnad; answer: svar; neutral: antal antall; old: gammel gamle før?; "
    "new: ny? nye? efter etter",
    "Dutch": "yes: ja waar; no: nee onwaar; correct: juist; incorrect: onjuist fout; "
    "pass: geslaagd; fail: mislukt gezakt; excellent: uitstekend; good: goed; "
    "acceptable: voldoende; average: matig; bad: slecht onvoldoende; partly: gedeeltelijk deels; "
    "very: zeer; not: niet; score: beoordeling cijfer oordeel resultaat; "
    "quality: kwaliteit nauwkeurigheid juistheid; error: fouten; "
    "time: tijd responstijd reactietijd duur; seconds: seconden; cost: kosten; answer: antwoord; "
    "neutral: aantal gemiddelde; old: oud oude voor?; new: nieuw nieuwe na? voorstel?; "
    "current: huidig? huidige?",
    "French": "yes: oui vrai o? v?; no: non faux n f; correct: correcte; incorrect: incorrecte; "
    "pass: réussi conforme; fail: échoué échec; success: succès; good: bon bonne bien; "
    "acceptable: passable; average: moyen; bad: mauvais mauvaise; "
    "partly: partiel partielle partiellement; very: très; not: pas non; "
    "score: résultat note_globale; quality: qualité exactitude pertinence justesse réussite; "
    "error: erreur erreurs; time: temps durée latence; seconds: secondes; cost: coût jetons; "
    "answer: réponse; neutral: de du est taux nombre moyenne; old: avant ancien ancienne; "
    "current: actuel? actuelle?; new: après nouveau nouvelle proposé? proposée? proposition?",
    "German": "yes: ja wahr j?; no: nein falsch n; correct: richtig korrekt; "
    "incorrect: inkorrekt; pass: bestanden; fail: durchgefallen fehlgeschlagen; "
    "success: erfolg erfolgreich; excellent: exzellent ausgezeichnet; good: gut; "
    "acceptable: akzeptabel; average: mittel; bad: schlecht; partly: teilweise; very: sehr; "
    "not: nicht kein keine; score: punktzahl punkte bewertung gesamtbewertung ergebnis; "
    "quality: qualität genauigkeit korrektheit relevanz vollständigkeit; "
    "error: fehler fehlerrate fehlerquote; time: zeit dauer antwortzeit laufzeit latenz; "
    "seconds: sek sekunden; cost: kosten; answer: antwort; neutral: ist anzahl gesamt; "
    "old: alt? alte alter altes vorher; new: neu neue neuer neues nachher vorschlag?; "
    "current: aktuell? aktuelle?",
    "Greek": "yes: ναι; no: όχι; correct: σωστό σωστή; incorrect: λάθος; success: επιτυχία; "
    "fail: αποτυχία; good: καλό καλή; bad: κακό κακή; partly: μερικώς; "
    "score: βαθμολογία βαθμός αποτέλεσμα; quality: ακρίβεια ποιότητα; error: σφάλματα λάθη; "
    "time: χρόνος; cost: κόστος; answer: απάντηση απόκρισης; old: παλιό παλιά πριν; "
    "new: νέο νέα μετά",
    "Hebrew": "yes: כן; no: לא; correct: נכון; incorrect: שגוי; pass: עבר; fail: נכשל; good: טוב; "
    "bad: גרוע רע; partly: חלקי חלקית; not: לא; score: ציון תוצאה; quality: דיוק איכות; "
    "error: שגיאות; time: זמן; cost: עלות; answer: תשובה תגובה; old: ישן לפני; new: חדש אחרי",
    "Hindi": "yes: हाँ हां; no: नहीं; correct: सही; incorrect: गलत ग़लत; pass: पास उत्तीर्ण; "
    "fail: फेल असफल अनुत्तीर्ण; success: सफल; good: अच्छा; bad: खराब बुरा; partly: आंशिक; "
    "score: अंक स्कोर रेटिंग परिणाम; quality: सटीकता गुणवत्ता; error: त्रुटि त्रुटियाँ; time: समय; "
    "seconds: सेकंड; cost: लागत; answer: उत्तर; old: पुराना पहले; new: नया बाद",
    "Indonesian and Malay": "yes: ya? iya; no: tidak; correct: benar betul; incorrect: salah?; "
    "pass: lulus; fail: gagal; success: berhasil; good: baik bagus; acceptable: cukup; "
    "bad: buruk; partly: sebagian; very: sangat; not: tidak; score: skor nilai penilaian hasil; "
    "quality: akurasi kualitas ketepatan; error: kesalahan; time: waktu durasi latensi; "
    "seconds: detik; cost: biaya; answer: jawaban respons respon; neutral: jumlah; "
    "old: lama? sebelum; new: baru sesudah setelah",
    "Italian": "yes: sì vero s?; no: no falso n; correct: corretto corretta giusto giusta; "
    "incorrect: errato errata sbagliato sbagliata; pass: superato; fail: fallito; "
    "success: successo; excellent: eccellente ottimo ottima; good: buono buona; "
    "acceptable: sufficiente; bad: scarso scarsa insufficiente; partly: parziale parzialmente; "
    "very: molto; not: non; score: punteggio punteggi voto voti valutazione esito risultato; "
    "quality: qualità accuratezza correttezza pertinenza; error: errore errori; "
    "time: tempo_di_risposta durata latenza; seconds: secondi; cost: costo; answer: risposta; "
    "neutral: di tasso numero medio; old: prima? vecchio vecchia; new: dopo nuovo nuova "
    "proposto? proposta?; current: attuale?",
    "Japanese": "yes: はい; no: いいえ; correct: 正解 正しい 正答; incorrect: 不正解 誤り 誤答; "
    "pass: 合格; fail: 不合格 失敗; success: 成功; good: 良い 良好; average: 普通; bad: 悪い; "
    "partly: 一部 部分; score: スコア 点数 得点 評価 判定 結果 合否 正誤; "
    "quality: 品質 精度 正解率 正確性 関連性 類似度 満足度; error: エラー; time: 時間 レイテンシ; "
    "seconds: 秒 ミリ秒; cost: コスト 費用 トークン; answer: 回答 応答; "
    "neutral: 処理 所要 平均 総合 率 数; old: 旧 前 現行; new: 新 後 改修版 改善版",
    "Korean": "yes: 예 네; no: 아니요 아니오; correct: 정답 정확; incorrect: 오답 부정확; "
    "pass: 통과 합격; fail: 실패 불합격; success: 성공; excellent: 우수; good: 좋음; "
    "average: 보통; bad: 나쁨; partly: 부분; very: 매우; score: 점수 평점 평가 결과 판정; "
    "quality: 품질 정확도 정확성 관련성 유사도 만족도; error: 오류; time: 시간; seconds: 초; "
    "cost: 비용 토큰; answer: 답변 응답; neutral: 소요 지연 여부 평균 수 률 율; "
    "old: 이전 기존 전?; new: 신규 이후 후?",
    "Persian": "yes: بله; no: خیر? نه; correct: درست صحیح; incorrect: نادرست غلط; pass: قبول; "
    "fail: مردود ناموفق; success: موفق; good: خوب; bad: بد; partly: تا_حدی; "
    "score: امتیاز نمره نتیجه; quality: دقت کیفیت; error: خطا; time: زمان; seconds: ثانیه; "
    "cost: هزینه; answer: پاسخ; old: قدیمی قبل; new: جدید بعد",
    "Polish": "yes: tak? prawda; no: nie fałsz; correct: poprawna poprawny poprawne poprawnie; "
    "incorrect: niepoprawna niepoprawny niepoprawne niepoprawnie błędna błędny błędne; "
    "pass: zaliczony zaliczone; fail: niezaliczony niezaliczone; good: dobrze dobra dobry; "
    "bad: źle zła zły; partly: częściowo; very: bardzo; not: nie; score: ocena wynik punkty; "
    "quality: jakość dokładność poprawność trafność podobieństwo; error: błąd błędy błędów; "
    "time: czas; cost: koszt tokeny; answer: odpowiedź odpowiedzi; neutral: liczba czy; "
    "old: stary stara przed; new: nowy nowa po? proponowany? proponowana?; "
    "current: obecny? obecna?",
    "Portuguese": "yes: sim verdadeiro s? v?; no: não falso n f; "
    "correct: correto correta certo certa acerto acertou; "
    "incorrect: incorreto incorreta errado errada errou; pass: aprovado aprovada passou; "
    "fail: reprovado reprovada falhou; success: sucesso; excellent: excelente ótimo ótima; "
    "good: bom boa; acceptable: aceitável; average: regular; bad: ruim; "
    "partly: parcial parcialmente; very: muito; not: não; "
    "score: nota pontuação pontos avaliação resultado; "
    "quality: qualidade acurácia precisão relevância; error: erro erros; "
    "time: tempo_de_resposta duração latência; seconds: seg segundos; cost: custo; "
    "answer: resposta; neutral: de da do taxa; old: antes anterior antigo antiga velho; "
    "new: depois novo nova? proposto? proposta?; current: atual?",
    "Romanian": "yes: da?; no: nu?; correct: corect corectă; incorrect: incorect greșit greşit; "
    "pass: trecut admis; fail: picat respins; good: bun? bună bine?; bad: rău slab?; "
    "partly: parțial; score: scor punctaj nota rezultat; quality: acuratețe calitate; "
    "error: erori; time: timp durata; seconds: secunde; cost: costuri; answer: răspuns; "
    "neutral: de; old: vechi veche înainte; new: nou nouă după",
    "Russian": "yes: да истина; no: нет ложь; correct: верно верный правильно правильный; "
    "incorrect: неверно неверный неправильно неправильный; pass: пройден пройдено зачёт; "
    "fail: провален провал незачёт; success: успех успешно; excellent: отлично; good: хорошо; "
    "acceptable: удовлетворительно; average: средне; bad: плохо; partly: частично; "
    "fully: полностью; very: очень; not: не; score: оценка балл баллы результат; "
    "quality: качество точность правильность полнота релевантность; error: ошибка ошибки ошибок; "
    "time: время задержка длительность; seconds: с сек мс; cost: стоимость токены токенов; "
    "answer: ответ ответа; neutral: число количество средняя средний; old: до старый старая; "
    "new: после новый новая; current: текущий? текущая?",
    "Spanish": "yes: sí verdadero s? v?; no: no falso n f; correct: correcto correcta acierto; "
    "incorrect: incorrecto incorrecta; pass: aprobado aprobada; "
    "fail: reprobado suspenso fallido fallo; success: éxito; excellent: excelente; "
    "good: bueno buena bien; acceptable: aceptable; average: regular; bad: malo mala mal; "
    "partly: parcial parcialmente; very: muy; not: no; "
    "score: puntuación puntaje puntos calificación valoración nota resultado; "
    "quality: calidad exactitud relevancia; error: errores; time: tiempo duración latencia; "
    "seconds: seg segundos; cost: costo coste; answer: respuesta; neutral: de es tasa promedio; "
    "old: antes anterior antiguo antigua viejo vieja; new: después nuevo nueva "
    "propuesto? propuesta?; current: actual?",
    "Swedish": "yes: ja; no: nej; correct: rätt korrekt; incorrect: fel felaktig; "
    "pass: godkänd godkänt; fail: underkänd underkänt; good: bra?; bad: dålig dåligt; "
    "partly: delvis; not: inte ej; score: betyg poäng bedömning resultat; "
    "quality: kvalitet noggrannhet; error: felfrekvens; time: svarstid tid?; "
    "seconds: sek sekunder; cost: kostnad; answer: svar; neutral: antal; old: gammal gamla före?; "
    "new: ny? nya efter",
    "Thai": "yes: ใช่; no: ไม่ใช่; correct: ถูกต้อง ถูก?; incorrect: ผิด; pass: ผ่าน; fail: ล้มเหลว; "
    "success: สำเร็จ; good: ดี; bad: แย่; partly: บางส่วน; very: มาก; not: ไม่; score: คะแนน ผลลัพธ์; "
    "quality: ความถูกต้อง ความแม่นยำ คุณภาพ; error: ข้อผิดพลาด; time: เวลา; seconds: วินาที; "
    "cost: ค่าใช้จ่าย ต้นทุน; answer: คำตอบ; old: เก่า ก่อน; new: ใหม่ หลัง",
    "Turkish": "yes: evet; no: hayır; correct: doğru; incorrect: yanlış hatalı; pass: geçti; "
    "fail: kaldı? başarısız; success: başarılı; excellent: mükemmel; good: iyi; average: orta?; "
    "bad: kötü; partly: kısmen; very: çok; score: puan puanı skor skoru sonuç değerlendirme; "
    "quality: doğruluk kalite başarı; error: hata; time: süresi gecikme süre?; "
    "seconds: sn saniye; cost: maliyet; answer: yanıt cevap; neutral: oranı sayısı mu mı; "
    "old: eski önce? önceki; new: yeni sonra sonraki önerilen?; current: mevcut?",
    "Ukrainian": "yes: так; no: ні; correct: правильно вірно; incorrect: неправильно невірно; "
    "pass: пройдено; fail: провалено; success: успішно; excellent: відмінно; good: добре; "
    "bad: погано; partly: частково; not: не; score: оцінка бали результат; "
    "quality: якість точність; error: помилка помилки помилок; "
    "time: час_відповіді затримка тривалість; cost: вартість токени; answer: відповідь відповіді; "
    "neutral: кількість; old: до старий стара; new: після новий нова",
    "Vietnamese": "yes: có?; no: không; correct: đúng chính_xác; incorrect: sai?; pass: đạt; "
    "fail: trượt thất_bại; success: thành_công; good: tốt?; average: trung_bình; bad: kém? tệ?; "
    "partly: một_phần; not: không chưa; score: điểm đánh_giá kết_quả; "
    "quality: độ_chính_xác chất_lượng; error: số_lỗi; time: thời_gian độ_trễ; seconds: giây; "
    "cost: chi_phí; answer: phản_hồi trả_lời; neutral: số; old: cũ? trước; new: mới? sau?",
    "Ticks": "yes: ✓ ✔ ✅; no: ✗ ✘ ❌ x? ×?",
    "Circles": "excellent: ◎?; yes: ○? 〇? ◯? ⭕? o?; partly: △?; no: ×? ✕? x? ❌",
    "Signs": "yes: +?; partly: ±? +/-?; no: -? –?",
    "OK": "yes: ok; fail: ng? ko? nok?",
}
_ACCENT = re.compile("[\u0300-\u036f]")
# Python does not count the vowel signs of Devanagari, Bengali and Thai as letters.
_WORD = r"(?:[^\W_]|[\u0900-\u0963\u0981-\u09e3\u0e31-\u0e4e])+"
# Thai, Japanese, Chinese and Korean, which put no space between the words of a name.
UNSPACED = "[\u0e01-\u0e7f\u3040-\ud7a3]"
_LONGEST_PHRASE = 3


def unaccented(text: str) -> str:
    """Text without its accents, which people often leave out of a name.

    >>> unaccented("puntuación"), unaccented("başarılı")
    ('puntuacion', 'basarili')
    """
    if text.isascii():
        return text
    return normalize("NFC", _ACCENT.sub("", normalize("NFD", text))).replace("ı", "i")


def _parsed(entries: str) -> dict[str, list[str]]:
    """A language's words for each meaning, with and without their accents."""
    written, plain = (text.split("; ") for text in (entries, unaccented(entries)))
    pairs = zip(map(str.split, written), map(str.split, plain), strict=True)
    return {words[0].rstrip(":"): [*words[1:], *others[1:]] for words, others in pairs}


_TABLE = {language: _parsed(entries) for language, entries in _LANGUAGES.items()}


def words_for(*meanings: str) -> frozenset[str]:
    """The words of every language that surely have one of the `meanings`.

    >>> "nie" in words_for("no"), "tak" in words_for("yes")
    (True, False)
    """
    lists = (language.get(meaning, ()) for language in _TABLE.values() for meaning in meanings)
    return frozenset(word for words in lists for word in words if word[-1] != "?")


# The words whose score is the same whatever else their column holds.
WORDS = {
    **dict.fromkeys(words_for("yes", "success", "correct", "pass"), 1.0),
    **dict.fromkeys(words_for("no", "incorrect", "fail"), 0.0),
    "partial": 0.5,
}
# Unlike "yes" and "success", these are good or bad whatever was measured.
JUDGING = words_for("correct", "incorrect", "pass", "fail")
# The words that say by themselves that a version is old or new, and each language's pairs.
OLD_OR_NEW = words_for("old", "new")
OLD_AND_NEW = tuple(
    tuple(frozenset(word.rstrip("?") for word in language[age]) for age in ages)
    for language in _TABLE.values()
    for ages in (("old", "new"), ("old", "current"), ("current", "new"))
    if language.keys() >= {*ages}
)


def split_words(text: str) -> list[str]:
    """The words of a lower-case text. Where no spaces are written, the known words part the rest.

    >>> split_words("旧版完整性得分 (v2)")
    ['旧版', '完整性', '得分', 'v2']
    """
    if text.isascii():
        return re.findall(r"[a-zA-Z0-9]+", text)
    spaced = _unspaced().sub(r" \g<0> ", text) if re.search(UNSPACED, text) else text
    return re.findall(_WORD, spaced)


def with_phrases(words: list[str]) -> list[str]:
    """The unaccented `words`, with those that make up a known phrase joined into one.

    >>> with_phrases(["tempo", "de", "resposta", "v2"])
    ['tempo_de_resposta', 'v2']
    """
    joined, start = [], 0
    while start < len(words):
        runs = (words[start : start + size] for size in range(_LONGEST_PHRASE, 1, -1))
        run = next((run for run in runs if "_".join(run) in _known()), [words[start]])
        joined.append("_".join(run))
        start += len(run)
    return joined


def settled(texts: Collection[str]) -> dict[str, str]:
    """English for the doubtful words in a column's distinct, lower-case cells, if they agree.

    They agree if one language has all of their words, with at least two verdicts among them.

    >>> settled(["o", "x"]), settled(["tak", "nie"]), settled(["x"]), settled(["o", "x", "a"])
    ({'o': 'yes', 'x': 'no'}, {'tak': 'yes'}, {}, {})
    """
    if all(text in WORDS for text in texts) or any(len(text) > 30 for text in texts):
        return {}
    terms = {
        text: with_phrases(split_words(unaccented(text))) or [text.rstrip("\ufe0f")]
        for text in texts
    }
    seen = {word for words in terms.values() for word in words}
    for sure, doubtful in _verdicts():
        meanings = sure | doubtful if seen & doubtful.keys() else {}
        if seen <= meanings.keys() and len({meanings[word] for word in seen}) > 1:
            return {
                text: " ".join(doubtful.get(word, word) for word in words)
                for text, words in terms.items()
                if doubtful.keys() & words
            }
    return {}


@cache
def _verdicts() -> list[tuple[dict[str, str], dict[str, str]]]:
    """For each language, the English of its sure and of its doubtful words for cells."""
    grades = "yes no success correct incorrect pass fail excellent good acceptable average bad"
    english = {"not": "no", "very": "very", "partly": "partial"} | {m: m for m in grades.split()}
    found = []
    for language in _TABLE.values():
        words = {word: english[each] for each in english for word in language.get(each, ())}
        found.append((words, {word[:-1]: words[word] for word in words if word[-1] == "?"}))
    return found


@cache
def _known() -> frozenset[str]:
    return words_for(*{meaning for language in _TABLE.values() for meaning in language})


@cache
def _unspaced() -> re.Pattern[str]:
    """The known words of two or more letters that need no spaces, and a "not" that opens a word."""
    words = [word for word in _known() if len(word) > 1 and re.match(UNSPACED, word)]
    return re.compile("|".join([*sorted(words, key=len, reverse=True), r"\b[不未]"]))
